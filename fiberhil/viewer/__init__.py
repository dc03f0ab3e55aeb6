"""The viewer, which shows traces and cables in a browser.

Bokeh draws the plots. Everything is measured here in Python, by the same code as `diagnose` and `cable`.

- `view.py` starts it, and `server.py` checks every request.
- `workspace.py` holds the job that all browser tabs share. `files.py` and `cable.py` judge what is viewed, and hand
  it over in the forms that `content.py` defines.
- `tab.py` receives the commands of one browser tab. `panels.py` renders its HTML, and `trace_plot.py` and
  `heat_map.py` its plots.
"""
