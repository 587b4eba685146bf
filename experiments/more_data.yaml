question: How much more data is worth as much as ridge, and what happens where rows equal features?
data: {train_rows: 100, held_out_rows: 200, features: 100, weight: 0.1, noise: 0.5}
training: {optimizer: exact}
search: {trials: 32}
confirm: {replicates: 100}
vary:
  setting: data.train_rows
  values: [25, 50, 80, 100, 120, 150, 200, 300, 500]
