"""Results as phrases, tables, Markdown and cards.

The views build on these. They lie below the stages because a stage saves a card in each folder.
"""
