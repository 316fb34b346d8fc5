repo:
  namespace: cogemm
  api: v2.0
