"""The other codecs that lfpcodec is compared with."""
