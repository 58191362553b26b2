"""Gates in the files of other tools: AIGER, BLIF and PLA. A wrong file is a ValueError."""
