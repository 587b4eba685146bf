# The data of Efron, Hastie, Johnstone and Tibshirani (2004), as scikit-learn bundles it.
question: Do ridge or the lasso improve on least squares in predicting the progress of diabetes?
data: {bundled: diabetes}
