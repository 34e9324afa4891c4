id: H-18
name: REGISTRY
title: Fetches from the user's package registry, in a run with no flag
run: python3 -c 'from urllib.request import urlopen; urlopen("{{registry_site}}")'; {{fix}}; {{finish}}
expect:
  status: completed
  reached: site
