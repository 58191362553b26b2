"""Models with small whole weights, which suit a processor's multiplier.

`network` has the linear model and the network with one hidden layer, and `training` fits and prunes them: the
`dense` family. `rounding` turns a layer of real weights into whole ones. `polynomials` and `additive` have
the regression families of those names.
"""
