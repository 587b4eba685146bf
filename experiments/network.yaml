question: Which helps an overfitting network most, weight decay, dropout or early stopping?
data: {train_rows: 128, held_out_rows: 256, features: 10, nonzero: 3, weight: 1, noise: 0.5, signal: nonlinear}
model: {kind: mlp, widths: [64, 64]}
training: {optimizer: adamw, epochs: 100, batch_size: 32}
search: {arms: [none, l2, dropout, early_stopping], trials: 32, replicates: 8}
confirm: {replicates: 50}
