"""Run the outside tools: ABC, Yosys, nextpnr and the C compiler. Every script for them is in this package.

`tools` finds and starts the programs. `abc_scripts` optimises AIGs and solves miters, `rtl_lint` refuses
ambiguous RTL, `elaboration` reads Verilog back as an AIG, and `fpga_mapping` maps, places and routes.
"""
