"""Buffers and dissolves weeds with GeoPandas: ``python geopandas_buffer.py WEEDS SHAPEFILE``."""

import sys

import geopandas

weeds = geopandas.read_file(sys.argv[1], layer="weeds")
zones = weeds.set_geometry(weeds.buffer(0.5)).dissolve().explode()
zones.to_crs(4326).to_file(sys.argv[2])
