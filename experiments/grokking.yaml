# Modular addition, the task on which Power and others (2022) named grokking.
question: Does weight decay make a network that has memorized its sums learn to add?
data: {factory: "grokking_task.py:pairs"}
model: {factory: "grokking_task.py:build"}
training: {optimizer: adamw, betas: [0.9, 0.98], epochs: 2000, batch_size: 370}
search:
  arms: [none, l2]
  metric: accuracy
  trials: 4
  sampler: grid
  ranges: {lr: 0.01, lambda: [0.1, 2.7]}
confirm: {replicates: 3}
