# version 1, xxh3 0fd34232b71dfc82
subject: 5be34f3b5353b784
scored-groups: 0
cost: 0
translated-groups: 1
scores:
  chrf: 0
translations: CgoKCgoKCg==
