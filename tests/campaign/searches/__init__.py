"""Random free entropies with planted states and transitions, which the engine has to find.

A family plants them in a plain theory whose constants are near 1. That is disguised, and asked one
question. The grammar's runner runs the draws, and a printed call repeats one in its `ask`.
"""
