"""Linear models, naive Bayes and ReLU networks as integer arithmetic, with a proved margin."""
