# Alpaydin and Kaynak's handwritten digits (UCI), as scikit-learn bundles them.
question: Do weight decay or dropout help a small convolutional network read digits?
data: {bundled: digits}
model: {kind: custom, factory: "digits_model.py:build"}
training: {epochs: 20, batch_size: 64, schedule: cosine, warmup_epochs: 1}
search: {arms: [none, l2, dropout], prune: true}
