# From the checkout: conda env create -f environment-det.yml
name: riceleaf-det
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.11
  - pip
  - pip:
      - -r requirements-det.txt
      - -e .
