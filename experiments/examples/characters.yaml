question: Weight decay or the model's own dropout, for a small character transformer?
data: {factory: "characters.py:data"}
model: {factory: "characters.py:Transformer"}
regularizers:
  drop: {range: [0.02, 0.4], log: false}
training: {epochs: 20, schedule: cosine}
search: {trials: 8}
confirm: {replicates: 3}
