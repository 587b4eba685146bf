# The overfitting set-up of the textbook Dive into Deep Learning. Every value here is the default.
question: Does weight decay help a linear model with 200 features and only 20 training rows?
seed: 0
data: {kind: synthetic, train_rows: 20, held_out_rows: 100, features: 200, noise: 0.01}
model: {kind: linear, init_std: 1.0, bias_init_std: 0.0}
training: {optimizer: sgd, epochs: 100, batch_size: 1, form: penalty, decay_bias: false}
search: {arms: [none, l2], trials: 64, replicates: 16}
confirm: {replicates: 200}
