website:
  sidebar:
    style: floating
    collapse-level: 1
    contents:
      - index.ipynb
      - { section: Corpora, contents: "corpora/*.ipynb" }
      - { section: Systems, contents: "systems/*.ipynb" }
      - { section: Rulers, contents: "rulers/*.ipynb" }
      - { section: Readings of a text, contents: "readings/*.ipynb" }
      - { section: Scoring, contents: "scoring/*.ipynb" }
      - { section: Statistics, contents: "protocols/*.ipynb" }
      - { section: Reports, contents: "report/*.ipynb" }
      - { section: The study, contents: "study/*.ipynb" }
      - { section: The paper, contents: "paper/*.ipynb" }
      - { section: The paper's notebooks, contents: "tiers/*.ipynb" }
      - { section: Instruction following, contents: "instruct/*.ipynb" }
      - { section: Building a test set, contents: "builder/*.ipynb" }
      - { section: Listening tests, contents: "listen/*.ipynb" }
      - { section: File formats, contents: "formats/*.ipynb" }
      - { section: Foundations, contents: "/*.ipynb" }
      - { section: Commands, contents: "cli/*.ipynb" }
