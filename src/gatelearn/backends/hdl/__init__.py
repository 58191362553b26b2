"""Write a circuit as hardware.

`verilog` writes a bundle's Verilog, VHDL, AIGER and testbenches. `syntax` has the expressions, ports and
reserved words of both languages, and `pipelining` cuts the logic into stages behind a valid/ready stream.
`signal` writes the stream that takes the samples of a signal.
"""
