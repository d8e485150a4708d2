"""`subwordlab playground` serves a Gradio app for trying a run's tokenizers and model."""
