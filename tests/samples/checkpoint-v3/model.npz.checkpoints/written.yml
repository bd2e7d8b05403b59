# version 1, xxh3 a818016a6d40a3c6
b6d9d05f303c97c4:
  versions:
    3f7aa61b2f4ec62b: 0
    45daf3ea9d0b6fec: 0
  later: {}
a34a3de6a5e20a16:
  versions:
    071a76772fabe252: 0
  later:
    {}
