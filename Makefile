PYTHON ?= python3

.PHONY: plugin
plugin:
	$(PYTHON) -m tools.build_plugin
