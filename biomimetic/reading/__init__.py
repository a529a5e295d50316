"""What a sentence or a request is, by small learned heads over MiniLM's layers and over its words.

`_message.read` reads what is stored, and `_request.read_request` what is asked. `benchmarks/reader` trains the heads.
"""
