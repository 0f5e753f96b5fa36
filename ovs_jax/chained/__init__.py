"""The chained schedule, which fills a frame's border by following flows from frame to frame.

Each adjacent pair of frames is aligned once, which gives a *link*. A point of the *reference*, the
frame that is being drawn, crosses one link in each *hop*, forward or backward in time. Its places
in the nearby frames are its *track*. A few of those frames are chosen as the point's *sources*, and
*fusion* takes their mean under the *source weights*. Sources are chosen only at the corners of the
output's square *tiles*, and whatever was found there is interpolated across each tile.

Points and displacements are (x, y). They are in *analysis pixels*, those of the small picture that
motion is measured on, unless a docstring gives another unit. docs/method.md ("Beyond the paper")
describes the method. The modules, in reading order:

    follow            Follows points through the links.
    window            The frames around the reference, and their thumbnails.
    fusion            The formula for each nearby frame's weight and exposure offset.
    sources           Chooses each point's sources by those weights.
    cues              The form in which the fusion network is told about a source.
    track_cues        The cues that come from a point's track.
    picture_cues      The cues that come from the pictures around it.
    learned_fusion    Turns the network's output into an adjustment of each source.
    plan              Runs all of the above at the corners of the border's tiles.
    interpolation     Linear interpolation, as constant matrices.
    layout            The output's tiles, and the point of the input that each pixel shows.
    tiles             Mixes a tile's sources at each of its pixels.
    seams             Matches the colours of the tiles that meet at a corner.
    reference_pixels  Draws the part of the output that the reference itself saw.
    draw              Draws an output frame: the reference, then the border's tiles.
"""
