question: From a zero start, with as many noisy rows as features, does weight decay add anything to a tuned learning rate?
data: {train_rows: 100, held_out_rows: 200, features: 100, weight: 0.1, noise: 0.5}
model: {init_std: 0}
training: {batch_size: 10}
