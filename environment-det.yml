# From the checkout: conda env create -f environment-det.yml
name: riceleaf-det
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.14
  - pip
  - pip:
      - -r requirements-det.txt
      - -e .
