# The comparison in Dive into Deep Learning, with no search. The book's second form also draws
# the starting bias at random. Its norms come from a single draw each.
question: Does λ = 3 do what the textbook shows, as a penalty and as the optimizer's decay?
search:
  arms: [none, l2]
  ranges: {lambda: 3, lr: 0.003}
vary:
  setting: training.form
  values: [penalty, optimizer]
  along: {model.bias_init_std: [0, 1]}
  published_norms: {none: [15.1148, 12.8679], l2: [0.03522, 0.09632]}
