"""Live decisions, made alike by a server and in the caller's own process.

question    what is asked, and how questions travel in batches
checks      what a question must be, to mean anything
freshness   whether its bars are the present ones
halted      the answer of a halted model
answering   many questions in one run of a model
decision    the reply, as callers see it
local       the same with no server
batcher     how callers on many threads come to share one run
"""
