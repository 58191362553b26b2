"""Write a circuit as C99 that needs no heap, no global state and no library call.

- `packaging` lists and writes a bundle's files, `source` the header and the source among them, and `macros`
  the header's constants. `stream` adds the functions that take a signal.
- `function` turns a word-level graph into statements. `body` writes single nodes, and `reductions` those
  that run over an array. `sums` writes layers of weighted sums, and `layers` those of quantised networks.
  `trees` finds ensembles, which `ensembles` and `tree_tables` write. `arrays` gathers the loops' operands.
- `lookup_tables` and `bit_sliced` are the alternatives: tables of answers, and the gates themselves.
- All write with `expressions` (types and casts), `statements` (locals and sums), `writer` (a file's
  definitions and costs) and `tables`. `heading` and `meanings` write the comments in the user's terms.
"""
