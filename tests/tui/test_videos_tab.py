from tests.results.segmented import late_study


async def test_eighty_videos_are_listed_worst_first_and_sort(tui, runs, tmp_path):
    folder, _ = late_study(runs, videos=80, frames=200)
    async with tui(folder) as user:
        await user.sees("Phases")
        await user.press("shift+tab")
        await user.sees("exact 2 seeds, 80 test videos", "worst accuracy first")
        await user.press("v", "home")
        await user.sees("baseline 2 seeds", "▌case79", "Lowest Jaccard: [b]sew")
        assert user.line("▌case79").split()[-2:] == ["39.75", "39.75"]
        await user.press("enter")
        await user.sees("baseline seed", "▌case79  80/80", "truth")
        await user.press("shift+tab", "o", "home")
        await user.sees("▌case0 ")
        await user.press("m")
        await user.sees("mean ± sd over videos", "▌=cut", "Lowest Jaccard: case79")
        await user.press("o", "o", "o", "home")
        await user.sees("recall↑", "▌[b]sew")
        await user.press("e")
        await user.answer("Export the scores by phase", "phases.csv")
        await user.until(lambda: "wrote the test scores by phase" in user.messages)
