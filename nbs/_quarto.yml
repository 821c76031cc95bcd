project:
  type: website
  render: ["**/*.ipynb"]

# The site shows the stored outputs.
execute:
  enabled: false

format:
  html:
    theme: cosmo
    toc: true
    grid: { body-width: 1000px }
    html-math-method: mathml
    code-overflow: wrap
    # Fewer lines of code wrap, and a wide table scrolls.
    header-includes: "<style>pre { font-size: 0.75em !important } .cell-output { overflow-x: auto; margin-bottom: 1em }</style>"

website:
  page-navigation: true
  navbar:
    search: true

metadata-files: [nbdev.yml, sidebar.yml]
