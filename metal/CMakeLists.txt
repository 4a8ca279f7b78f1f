# The Metal back end's host module. The kernels ship as text and are compiled at run time, so the build needs
# Apple's command line tools but not Xcode's shader compiler.
enable_language(OBJCXX)

pybind11_add_module(_metal NO_EXTRAS host.mm)
set_target_properties(_metal PROPERTIES OBJCXX_STANDARD 17 OBJCXX_STANDARD_REQUIRED ON OBJCXX_VISIBILITY_PRESET hidden)
target_compile_options(_metal PRIVATE -fobjc-arc)
target_link_libraries(_metal PRIVATE "-framework Foundation" "-framework Metal")

install(TARGETS _metal DESTINATION gemm_ext COMPONENT python)
