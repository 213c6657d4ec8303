spec:
  # The rules' decisions are recorded, and calls go ahead. Grants are still enforced.
  mode: observe
