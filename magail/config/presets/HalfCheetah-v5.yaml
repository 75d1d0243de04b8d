all:
  extends: Hopper-v5
  steps: 400k

magail:
  extends: Hopper-v5
