question: Does weight decay help a network that already trains on augmented images?
data: {factory: "fashion.py:data"}
model: {factory: "fashion.py:network"}
training: {optimizer: "fashion.py:nesterov", schedule: "fashion.py:one_cycle", epochs: 10}
search: {trials: 8}
confirm: {replicates: 3}
