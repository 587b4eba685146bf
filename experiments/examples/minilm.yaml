question: Does weight decay help when a pretrained encoder is fine-tuned on 400 texts?
data: {factory: "minilm.py:data"}
model: {factory: "minilm.py:network"}
training: {epochs: 3}
search: {trials: 8}
confirm: {replicates: 3}
