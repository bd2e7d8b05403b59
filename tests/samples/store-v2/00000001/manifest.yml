version: 2
generation: 1
parent: 0
keep-last: 3
kept-for-good: true
folders:
  - "tokenizer"
files:
  "shard1": {size: 4, xxh3: "4beaafaffddac41e", rank: 1}
  "tokenizer/words.txt": {size: 5, xxh3: "4f2c5bc2df41520c"}
  "zeros": {size: 2097153, xxh3: "2M:5807d375fdc2735f"}
manifest-xxh3: "1313328f35754f53"
