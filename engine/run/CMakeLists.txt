find_package(Threads REQUIRED)
flowrun_layer(run USES flowrun_plan flowrun_report PRIVATELY flowrun_formats Threads::Threads)
