"""A machine that goes on learning, as Verilog and as C, bit for bit as the estimator does."""
