"""Live decisions, made alike by a server and in the caller's own process.

question    what is asked, and how questions travel in batches
checks      what a question must be, to mean anything
answering   many questions in one run of a model
decision    the reply, as callers see it
local       the same with no server
batcher     how callers on many threads come to share one run
"""
