"""Arrays and Datasets, which reach the user's own model without being encoded or scaled.

A Dataset is *live* if it is read anew in each epoch, and is not copied into arrays.
"""
