question: When only five of 200 weights matter, which regularizer finds them?
data: {train_rows: 60, held_out_rows: 200, features: 200, nonzero: 5, weight: 1, noise: 0.5}
model: {init_std: 0}
training: {epochs: 500, batch_size: 60}
search: {arms: [none, l2, l1, elastic_net, l0], trials: 48}
