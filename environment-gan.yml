# From the checkout: conda env create -f environment-gan.yml
name: riceleaf-gan
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.14
  - pip
  - pip:
      - -r requirements-gan.txt
      - -e .
