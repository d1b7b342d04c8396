# Each folder uses only those before it.
flowrun_add_folders(core ir job formats ops report checks graph backend kernel plan run results
  batch conformance cli)
