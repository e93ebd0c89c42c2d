# distutils: define_macros=CF_DOUBLE=1
include "_kernel.pxi"
