"""What several test files share: made-up audio, corpora and scores, fake servers, and oracles."""
