"""PSNR, SSIM and BD-rate."""
