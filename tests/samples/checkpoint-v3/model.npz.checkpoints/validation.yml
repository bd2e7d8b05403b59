# version 1, xxh3 abad6a21bd738357
subject: d086d43b45447011
scored-groups: 0
cost: 0
translated-groups: 1
scores:
  chrf: 0
translations: CgoKCgoKCg==
