# version 1, xxh3 1ba4760d28849852
stamp: 30 1798227668.129102317 1798227668.129102317, 30 1798227668.129102317 1798227668.129102317
text-xxh3: d8df041eca5ee8f5
share: 1
complete: true
recipe: words 67c203935917dd91, words 67c203935917dd91, skip 50
pairs: 7
empty: 0
too-long: 0
source:
  tokens: 15
  unknown: 0
  worst-line: 0
  worst-count: 0
target:
  tokens: 15
  unknown: 0
  worst-line: 0
  worst-count: 0
pieces:
  - blocks: 1
    table-xxh3: 4863db8b5e494177
