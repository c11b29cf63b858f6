#error "GPU only: the emulator has no wgmma or TMA. This file needs a Hopper GPU."
