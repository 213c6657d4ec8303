spec:
  logs: [{ref: {name: main}}]
