question: Which of weight decay, dropout, label smoothing, mixup and EMA help an overfitting classifier, and do they add up?
data: {factory: "cocktail_task.py:signals", task: classification}
model: {kind: mlp, widths: [96, 96]}
training: {epochs: 50, batch_size: 64, schedule: constant}
search:
  # The last arm searches all five strengths together, so it can turn any of them down.
  arms: [none, l2, dropout, label_smoothing, mixup, ema, l2+dropout+label_smoothing+mixup+ema]
  metric: accuracy
  trials: 24
  round_size: 8
confirm: {replicates: 5}
