"""Special functions that SymPy lacks, which the theories of networks with hidden units need.

Each is a subclass of `symbolic.functions.Special`, with its derivatives, its exact values, and its
evaluation in floats and in balls. In floats it returns a mantissa and a natural exponent.

So the value is mantissa·exp(exponent), which does not underflow in a tail. A *unit* is a hidden
unit, its *field* is its Gaussian input, and its *vote* is that field's sign. A *jet* is a list of
derivatives or Taylor coefficients. Accuracy is counted in *nats*: n nats are an error of exp(-n).
"""
